"""Every camera call, against the installed libraries' own classes."""

import re
from types import SimpleNamespace
from unittest import mock

import dv_processing as dv
import neuromorphic_drivers as drivers
import numpy as np
import pytest

from evtrack.errors import DeviceError
from evtrack.ingest.live import cameras, inivation, prophesee, usb
from evtrack.ingest.live.device import CameraSettings
from support.data import random_events, same_events
from support.dv import dv_store

MODELS = dv.io.camera


def fake(model, width=346):
    """It has only the real class's methods, and `check_calls` holds each call to the real signature."""
    camera = mock.NonCallableMock(spec=model)
    camera.getEventResolution.return_value, camera.getCameraName.return_value = (width, 260), "name"
    camera.isFrameStreamAvailable.return_value = model is MODELS.DAVIS
    for getter in ("getNextEventBatch", "getNextFrame", "getNextTriggerBatch", "getNextImuBatch"):
        getattr(camera, getter).return_value = None
    return camera


def check_calls(camera, model):
    for name, arguments, _ in camera.method_calls:
        signatures = re.findall(rf"{name}\(self: [\w.]+(.*?)\) ->", getattr(model, name).__doc__)
        wanted = [re.findall(r", \w+: ([\w.]+)", signature) for signature in signatures]
        given = [{"int": "SupportsInt"}.get(type(value).__name__, type(value).__name__) for value in arguments]
        assert any(
            all(kind.endswith(own) for kind, own in zip(kinds, given, strict=False))
            and len(kinds) >= len(given)
            and (given or not kinds or "get" in name or "is" in name)
            for kinds in wanted
        ), name


@pytest.mark.parametrize("model", [MODELS.DVXplorer, MODELS.DVXplorerM])
def test_dvxplorer_thresholds(model):
    camera = fake(model)
    camera.getContrastThresholdOn.return_value, camera.getContrastThresholdOff.return_value = 9, 5
    device = inivation.InivationCamera(camera, "DXA1")
    for steps, wanted in ((4, (1, 0)), (-4, (17, 13)), (0, (9, 5))):
        device.configure(CameraSettings(steps))
        assert (camera.setContrastThresholdOn.call_args[0][0], camera.setContrastThresholdOff.call_args[0][0]) == wanted
    assert device.poll() is None
    check_calls(camera, model)


@pytest.mark.parametrize("chip", [240, 346])
def test_davis_biases_and_exposure(chip):
    camera, names = fake(MODELS.DAVIS, chip), getattr(MODELS.DAVIS, f"Davis{chip}BiasCF")
    biases = {names.Diff: (4, 39), names.On: (5, 255), names.Off: (4, 1)}
    getattr(camera, f"getDavis{chip}BiasCoarseFine").side_effect = biases.get
    getattr(camera, f"setDavis{chip}BiasCoarseFine").side_effect = lambda name, *value: biases.update({name: value})
    before = {name: inivation.current_pa(*value) for name, value in biases.items()}
    inivation.InivationCamera(camera, "1").configure(CameraSettings(2, 5000))
    after = {name: inivation.current_pa(*value) for name, value in biases.items()}
    assert before[names.Off] < after[names.Off] < after[names.Diff] < after[names.On] < before[names.On]
    assert camera.setAutoExposure.call_args[0] == (False,)
    assert camera.setExposureDuration.call_args[0][0].microseconds == 5000
    check_calls(camera, MODELS.DAVIS)


def test_dvs128_biases():
    camera, bias = fake(MODELS.DVS128, 128), MODELS.DVS128.Bias
    camera.getBias.side_effect = {bias.DIFF: 13_125, bias.DIFF_ON: 209_996, bias.DIFF_OFF: 132}.get
    inivation.InivationCamera(camera, "1").configure(CameraSettings(-4))
    written = dict(call[0] for call in camera.setBias.call_args_list)
    assert written[bias.DIFF_OFF] < 132 < 209_996 < written[bias.DIFF_ON] < 2**24
    check_calls(camera, MODELS.DVS128)


def test_polling_real_packets_and_then_an_unplugged_camera():
    camera, events = fake(MODELS.DAVIS), random_events(50)
    camera.getDavis346BiasCoarseFine.return_value = 4, 39
    camera.getNextEventBatch.side_effect = [dv_store(events), None]
    camera.getNextFrame.side_effect = [dv.Frame(7, np.full((260, 346, 3), (1, 2, 3), np.uint8)), None]
    camera.getNextTriggerBatch.side_effect = [[dv.Trigger(8, dv.TriggerType.EXTERNAL_SIGNAL_FALLING_EDGE)], None]
    camera.isRunning.return_value = False
    device = inivation.InivationCamera(camera, "1")
    batch = device.poll()
    assert same_events(batch.events, events)
    assert (batch.frames[0].t_us, batch.frames[0].pixels[0, 0].tolist(), batch.triggers.tolist()) == (
        7,
        [3, 2, 1],
        [(8, 2)],
    )
    with pytest.raises(DeviceError, match="unplugged"):
        device.poll()
    check_calls(camera, MODELS.DAVIS)


def test_evk4(monkeypatch):
    evk4 = drivers.prophesee_evk4
    device = mock.create_autospec(evk4.PropheseeEvk4DeviceOptional, instance=True)
    device.properties.return_value = evk4.Properties()
    device.biases_bounds.return_value = evk4.BiasesBounds(diff_on=evk4.Bounds(-85, 140), diff_off=evk4.Bounds(-35, 190))
    packet = drivers.Evt3Packet()
    packet.polarity_events = np.array([(5, 1279, 719, True)], [("t", "u8"), ("x", "u2"), ("y", "u2"), ("on", "?")])
    packet.trigger_events = np.array([(6, 0, False)], [("t", "u8"), ("id", "u1"), ("rising", "?")])
    packet.polarity_events_overflow_indices = np.array([0])
    device.__next__.side_effect = [(None, packet), (None, None), RuntimeError("no device")]
    monkeypatch.setattr(drivers, "open", mock.create_autospec(drivers.open, return_value=device))
    camera = prophesee.open_camera("0005")
    batch = camera.poll()
    assert (batch.events.tolist(), batch.triggers.tolist(), batch.overflowed) == (
        [(5, 1279, 719, True)],
        [(6, 2)],
        True,
    )
    assert camera.poll() is None
    camera.configure(CameraSettings(4))
    (configuration,) = device.update_configuration.call_args[0]
    assert (configuration.biases.diff_on, configuration.biases.diff_off, bool(configuration.serialize())) == (
        -40,
        -35,
        True,
    )
    with pytest.raises(DeviceError, match="unplugged"):
        camera.poll()


@pytest.fixture
def usb_tree(tmp_path, monkeypatch):
    device = tmp_path / "sys" / "2-1"
    (device / "2-1:1.0").mkdir(parents=True)
    for name, value in {"idVendor": "152a", "idProduct": "8419", "busnum": "2", "devnum": "7"}.items():
        (device / name).write_text(value + "\n")
    monkeypatch.setattr(usb, "SYSFS", tmp_path / "sys")
    monkeypatch.setattr(usb, "NODES", tmp_path / "dev")
    return device


def test_no_camera_no_permission_and_a_busy_one_each_get_their_remedy(usb_tree, tmp_path, monkeypatch):
    back_end = SimpleNamespace(discover=list, open_camera=mock.Mock(side_effect=RuntimeError("libusb says no")))
    monkeypatch.setattr(cameras, "_back_ends", lambda: [back_end])

    def message(address="camera"):
        with pytest.raises(DeviceError) as caught:
            cameras.open_device(address)
        return str(caught.value)

    assert 'ATTRS{idVendor}=="152a", ATTRS{idProduct}=="8419"' in message()
    (tmp_path / "dev" / "002").mkdir(parents=True)
    (tmp_path / "dev" / "002" / "007").touch()
    assert "No event camera was found" in message()
    back_end.discover = lambda: [("DXA1", "DVXPLORER")]
    assert "choose from DXA1" in message("camera:other")
    assert "libusb says no" in message("camera:dxa1")
    (tmp_path / "usbfs").mkdir()
    (usb_tree / "2-1:1.0" / "driver").symlink_to(tmp_path / "usbfs")
    assert "in use by another program" in message()


def test_discovery_reads_real_descriptor_fields(monkeypatch):
    found = mock.NonCallableMock(
        spec_set=MODELS.USBDevice.DeviceDescriptor, serialNumber="7", cameraModel=MODELS.CameraModel.DAVIS
    )
    monkeypatch.setattr(MODELS, "discover", lambda: [found])
    listed = drivers.ListedDevice(drivers.Name.PROPHESEE_EVK4, drivers.Connection.USB_SUPER, "", "8", None)
    monkeypatch.setattr(drivers, "list_devices", lambda: [listed])
    assert cameras.list_cameras() == [("7", "DAVIS"), ("8", "Prophesee EVK4")]
