"""Why a camera on Linux cannot be opened. The drivers' own errors do not say."""

import os
import re
from pathlib import Path

from evtrack.errors import DeviceError

SYSFS = Path("/sys/bus/usb/devices")
NODES = Path("/dev/bus/usb")
# As vendor:product: iniVation, Prophesee's evaluation kits, CenturyArks and IDS.
CAMERA_IDS = re.compile("152a:84[01].|04b4:00f[45]|31f7:000[234]|03fd:5832|1409:8e00")
UDEV_RULE = 'SUBSYSTEM=="usb", ATTRS{{idVendor}}=="{}", ATTRS{{idProduct}}=="{}", MODE="0666"'
BUSY = "The camera is in use by another program, such as DV or a second evtrack; close that program."


def usb_fault() -> DeviceError | None:
    """A plugged-in camera that this user may not open, or that another program holds."""
    for vendor_file in sorted(SYSFS.glob("*/idVendor")):
        device = vendor_file.parent
        try:
            vendor, product, bus, number = (
                (device / name).read_text().strip() for name in ("idVendor", "idProduct", "busnum", "devnum")
            )
        except OSError:  # Unplugged meanwhile.
            continue
        if not CAMERA_IDS.fullmatch(f"{vendor}:{product}"):
            continue
        if not os.access(NODES / bus.zfill(3) / number.zfill(3), os.R_OK | os.W_OK):
            return DeviceError(
                f"You have no permission to open the USB camera; put the line {UDEV_RULE.format(vendor, product)} "
                "in /etc/udev/rules.d/65-event-camera.rules, and plug the camera in again."
            )
        # The kernel binds `usbfs` to an interface for as long as a program has claimed it.
        if any(driver.resolve().name == "usbfs" for driver in device.glob("*:*/driver")):
            return DeviceError(BUSY)
    return None
