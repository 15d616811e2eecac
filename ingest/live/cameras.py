"""Find and open devices. This runs in the capture process, because a driver can hang or abort."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import NamedTuple

from evtrack.errors import DeviceError
from evtrack.ingest.live.device import Device
from evtrack.ingest.live.network import NetworkDevice
from evtrack.ingest.live.usb import BUSY, usb_fault

BACK_ENDS = {"dv_processing": "inivation", "neuromorphic_drivers": "prophesee"}


class Found(NamedTuple):
    serial: str
    model: str


def list_cameras() -> list[Found]:
    return [Found(*found) for back_end in _back_ends() for found in back_end.discover()]


def open_device(address: str) -> Device:
    if address.lower().startswith("tcp://"):
        return NetworkDevice(address)
    wanted, others = address.partition(":")[2], []
    for back_end in _back_ends():
        for serial, _ in back_end.discover():
            if wanted and wanted.lower() != serial.lower():
                others.append(serial)
                continue
            try:
                return back_end.open_camera(serial)
            except (RuntimeError, IndexError) as error:
                reason = str(error).partition("Stacktrace")[0].strip().splitlines()[-1:]
                other = f"Camera {serial} does not open ({''.join(reason)}); plug it into another USB 3 port."
                raise usb_fault() or DeviceError(BUSY if "busy" in str(error).lower() else other) from error
    raise usb_fault() or no_camera(wanted, others)


def no_camera(wanted: str = "", others: list[str] | None = None) -> DeviceError:
    if others:
        return DeviceError(f"No camera has the serial number {wanted}; choose from {', '.join(others)}.")
    extra = (
        "" if find_spec("neuromorphic_drivers") else " (a Prophesee EVK4 also needs: pip install 'evtrack[prophesee]')"
    )
    return DeviceError(f"No event camera was found; plug one into a USB 3 port{extra}.")


def _back_ends() -> list[ModuleType]:
    return [import_module(f"evtrack.ingest.live.{name}") for library, name in BACK_ENDS.items() if find_spec(library)]
