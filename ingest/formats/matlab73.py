"""MAT files of version 7.3, which are HDF5 with each matrix on its side."""

from evtrack.ingest.formats.hdf5 import Hdf5Recording
from evtrack.ingest.formats.matlab import MatlabTable


class Matlab73Recording(MatlabTable, Hdf5Recording):
    format = "MATLAB 7.3"

    @property
    def _table_name(self) -> str:
        return self._table.name
