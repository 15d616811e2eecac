"""Find and open devices. This runs in the capture process, because a driver can hang or abort."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import NamedTuple

from evtrack.errors import DeviceError
from evtrack.ingest.live.device import Device, Found, driver_reason
from evtrack.ingest.live.network import NetworkDevice
from evtrack.ingest.live.usb import BUSY, usb_fault

# Both run a DAVIS346 and a DVXplorer, and the first that lists a camera gets it.
BACK_ENDS = {"dv_processing": "inivation", "neuromorphic_drivers": "neuromorphic"}
SECOND_DRIVER = "cameras other than iniVation's also need: pip install 'evtrack[prophesee]'"


class Listing(NamedTuple):
    cameras: list[Found]
    """Those that can be opened."""
    faults: list[str]
    """What the drivers said of the others, or of their own search."""

    def advice(self) -> str | None:
        """One line on why a camera is missing, if one is."""
        said = f" A driver said: {'; '.join(self.faults)}." if self.faults else ""
        if fault := usb_fault():
            return f"{fault}{said}"
        if self.cameras:
            return said.strip() or None
        extra = "" if find_spec("neuromorphic_drivers") else f" ({SECOND_DRIVER})"
        return f"No event camera was found; plug one into a USB 3 port{extra}.{said}"


def list_cameras() -> Listing:
    owners, faults = _discover()
    return Listing(list(owners), faults)


def open_device(address: str) -> Device:
    if address.lower().startswith("tcp://"):
        return NetworkDevice(address)
    wanted, (owners, faults) = address.partition(":")[2], _discover()
    for found, back_end in owners.items():
        if wanted.lower() in ("", found.serial.lower()):
            try:
                return back_end.open_camera(found)
            except (RuntimeError, IndexError) as error:
                reason = driver_reason(error)
                advice = usb_fault() or (BUSY if "busy" in reason.lower() else "Plug it into another USB 3 port.")
                raise DeviceError(f"Camera {found.serial} does not open ({reason}). {advice}") from error
    lines = [Listing(list(owners), faults).advice()]
    if owners:
        lines.insert(0, f"No camera has the serial number {wanted}; choose from {', '.join(f.serial for f in owners)}.")
    raise DeviceError(" ".join(filter(None, lines)))


def _discover() -> tuple[dict[Found, ModuleType], list[str]]:
    """The cameras that can be opened, each with its back end, and the drivers' complaints."""
    owners, faults = dict[Found, ModuleType](), []
    for library in filter(find_spec, BACK_ENDS):
        try:
            back_end = import_module(f"evtrack.ingest.live.{BACK_ENDS[library]}")
            for found in back_end.discover():
                if found.error:
                    faults.append(f"{found.model}: {found.error}")
                elif all(found.serial != other.serial for other in owners):
                    owners[found] = back_end
        # One driver's failure must not hide the other's cameras.
        except (RuntimeError, ImportError) as error:
            faults.append(f"{library}: {driver_reason(error)}")
    return owners, faults
