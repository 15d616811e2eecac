"""Every camera call, against the installed libraries' own classes."""

import fnmatch
import inspect
import re
from dataclasses import fields
from unittest import mock

import dv_processing as dv
import neuromorphic_drivers as drivers
import numpy as np
import pytest
from neuromorphic_drivers import status

from evtrack.errors import DeviceError
from evtrack.events import EARLIEST_US, FALLING_EDGE, PULSE, RISING_EDGE
from evtrack.ingest.live import cameras, inivation, usb
from evtrack.ingest.live.device import CameraSettings, Found, driver_reason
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


@pytest.mark.parametrize(
    ("sensor", "width", "chip"),
    [
        ("DAVIS240C", 240, "Davis240"),
        ("DAVIS346", 346, "Davis346"),
        ("DAVIS640", 640, "Davis346"),
        ("CDAVIS", 640, "CDavis"),
    ],
)
def test_davis_biases_and_exposure(sensor, width, chip):
    camera, names = fake(MODELS.DAVIS, width), getattr(MODELS.DAVIS, f"{chip}BiasCF")
    camera.getSensorModel.return_value = getattr(MODELS.DAVIS.SensorModel, sensor)
    biases = {names.Diff: (4, 39), names.On: (5, 255), names.Off: (4, 1)}
    getattr(camera, f"get{chip}BiasCoarseFine").side_effect = biases.get
    getattr(camera, f"set{chip}BiasCoarseFine").side_effect = lambda name, *value: biases.update({name: value})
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
    camera.getSensorModel.return_value = MODELS.DAVIS.SensorModel.DAVIS346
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


def test_a_camera_facing_a_blank_wall_tells_its_time_by_its_imu():
    camera = fake(MODELS.DVXplorerM)
    camera.getNextImuBatch.return_value = [dv.IMU(t_us, *[0.0] * 10) for t_us in (49_000, 50_000)]
    device = inivation.InivationCamera(camera, "1")
    assert device.poll().reached_us == 50_000 - inivation.IMU_LEAD_US
    # More events may be waiting behind these.
    camera.getNextEventBatch.return_value = dv_store(random_events(5))
    assert device.poll().reached_us == EARLIEST_US


def opened(monkeypatch, name, packets=()):
    """A camera round a fake of the driver's own protocol for that model. None is a timeout, as the driver gives it."""
    module = getattr(drivers, name.name.lower())
    protocol = next(value for key, value in vars(module).items() if key.endswith("DeviceOptional"))
    device = mock.create_autospec(protocol, instance=True)
    device.properties.return_value = drivers.name_to_properties(name)
    bounds = {one.name: module.Bounds(-35, 1800) for one in fields(module.BiasesBounds)}
    device.biases_bounds.return_value = module.BiasesBounds(**bounds)
    arrived = status.Status(0.0, status.RingStatus(0.0, 0, 1, False, current_t=99, dropped_packets=0))
    timeout = status.Status(0.0, None), packet_of(drivers.Evt3Packet)
    device.__next__.side_effect = [*((arrived, one) if one else timeout for one in packets), RuntimeError("NoDevice")]
    monkeypatch.setattr(drivers, "open", mock.create_autospec(drivers.open, return_value=device))
    listed = drivers.ListedDevice(name, drivers.Connection.USB_SUPER, "2:7", "0005", None)
    monkeypatch.setattr(drivers, "list_devices", lambda: [listed])
    monkeypatch.setattr(MODELS, "discover", list)
    return cameras.open_device("camera"), device


def packet_of(kind, **values):
    """As the driver fills it: what is absent is None, apart from a DAVIS's list of frames."""
    packet = kind()
    vars(packet).update({name: [] if name == "frames" else None for name in kind.__annotations__} | values)
    return packet


def polarity_events(*rows):
    return np.array(list(rows), [("t", "u8"), ("x", "u2"), ("y", "u2"), ("on", "?")])


@pytest.mark.parametrize("name", drivers.Name)
def test_every_model_that_the_driver_runs_opens(monkeypatch, name):
    camera, _ = opened(monkeypatch, name)
    size, (configuration, _) = drivers.name_to_properties(name), drivers.open.call_args.args
    assert (camera.info.width, camera.info.height, camera.info.address) == (size.width, size.height, "camera:0005")
    assert configuration.type() == name.name.lower()


def test_an_evk4s_packets_a_loss_a_freeze_and_a_pulled_cable(monkeypatch):
    packet = packet_of(
        drivers.Evt3Packet,
        polarity_events=polarity_events((5, 1279, 719, True), (80, 0, 0, False)),
        trigger_events=np.array([(6, 0, False)], [("t", "u8"), ("id", "u1"), ("rising", "?")]),
        polarity_events_overflow_indices=np.array([1], np.uint64),
    )
    camera, _ = opened(monkeypatch, drivers.Name.PROPHESEE_EVK4, [packet, packet_of(drivers.Evt3Packet), None])
    before, after, quiet, frozen = (camera.poll() for _ in range(4))
    assert (before.events.tolist(), before.overflowed, camera.info.name) == ([(5, 1279, 719, True)], False, "EVK4_0005")
    assert (after.events.tolist(), after.overflowed, after.triggers.tolist()) == ([(80, 0, 0, False)], True, [(6, 2)])
    assert (len(quiet.events), quiet.reached_us, frozen) == (0, 99, None)
    with pytest.raises(DeviceError, match=r"unplugged or failed \(NoDevice\)"):
        camera.poll()


def test_a_davis_on_the_second_driver_has_frames_pulses_and_an_exposure(monkeypatch):
    frame = drivers.Frame()
    frame.t, frame.pixels = 7, np.full((260, 346), 64_000, np.uint16)
    triggers = np.array([(1, 0, 0), (2, 0, 1), (3, 0, 2)], [("t", "u8"), ("id", "u1"), ("polarity", "u1")])
    packet = packet_of(drivers.Davis346Packet, frames=[frame], trigger_events=triggers)
    camera, device = opened(monkeypatch, drivers.Name.INIVATION_DAVIS346, [packet])
    batch = camera.poll()
    assert (batch.frames[0].rgb8().max(), batch.triggers["kind"].tolist()) == (250, [FALLING_EDGE, RISING_EDGE, PULSE])
    camera.configure(CameraSettings(0, 2500))
    assert device.update_configuration.call_args.args[0].exposure_us == 2500
    with pytest.raises(DeviceError, match="cannot set this model's sensitivity"):
        camera.configure(CameraSettings(1))


@pytest.mark.parametrize(
    ("name", "on", "off"),
    [
        ("PROPHESEE_EVK4", -35, -35),
        ("LUCID_TRITON", -35, -35),
        ("PROPHESEE_EVK3_HD", 100, 64),
        ("CENTURYARKS_VGA", 346, 254),
    ],
)
def test_more_sensitivity_narrows_both_thresholds(monkeypatch, name, on, off):
    camera, device = opened(monkeypatch, drivers.Name[name])
    camera.configure(CameraSettings(4))
    (configuration,) = device.update_configuration.call_args.args
    assert (configuration.biases.diff_on, configuration.biases.diff_off) == (on, off) and configuration.serialize()


def test_the_usb_ids_include_those_of_the_drivers_own_rules():
    rules = re.findall(r'idVendor}=="(\w+)", ATTRS{idProduct}=="(.+?)"', inspect.getsource(drivers.install_udev_rules))
    ids = [f"{vendor}:{product:04x}" for vendor, _ in rules for product in range(2**16)]
    wanted = {one for vendor, product in rules for one in fnmatch.filter(ids, f"{vendor}:{product}")}
    assert len(rules) == 4 and wanted and all(map(usb.CAMERA_IDS.fullmatch, wanted))


def test_dv_processings_reason_is_shown_without_its_signature_and_stack(tmp_path):
    with pytest.raises(RuntimeError) as caught:
        dv.io.MonoCameraRecording(str(tmp_path / "none.aedat4"))
    assert re.fullmatch(r"FileError: Failed to open file .*none\.aedat4", driver_reason(caught.value))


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
    found = []
    monkeypatch.setattr(MODELS, "discover", lambda: found)
    monkeypatch.setattr(MODELS, "open", mock.Mock(side_effect=RuntimeError("libusb says no")))
    refused = drivers.ListedDevice(
        drivers.Name.PROPHESEE_EVK4, drivers.Connection.USB_SUPER, "2:7", None, "Access denied"
    )
    monkeypatch.setattr(drivers, "list_devices", lambda: [refused])

    def message(address="camera"):
        with pytest.raises(DeviceError) as caught:
            cameras.open_device(address)
        return str(caught.value)

    assert 'ATTRS{idVendor}=="152a", ATTRS{idProduct}=="8419"' in message()
    (tmp_path / "dev" / "002").mkdir(parents=True)
    (tmp_path / "dev" / "002" / "007").touch()
    assert re.search("No event camera was found.*Prophesee EVK4: Access denied", message())
    found.append(descriptor("DXA1"))
    assert "choose from DXA1" in message("camera:other")
    assert "libusb says no" in message("camera:dxa1")
    (tmp_path / "usbfs").mkdir()
    (usb_tree / "2-1:1.0" / "driver").symlink_to(tmp_path / "usbfs")
    assert re.search("libusb says no.*in use by another program", message())


def descriptor(serial):
    return mock.NonCallableMock(
        spec_set=MODELS.USBDevice.DeviceDescriptor, serialNumber=serial, cameraModel=MODELS.CameraModel.DAVIS
    )


def test_a_camera_that_both_drivers_run_is_listed_once_and_one_drivers_failure_hides_nothing(monkeypatch):
    monkeypatch.setattr(MODELS, "discover", lambda: [descriptor("7")])
    models = {"7": drivers.Name.INIVATION_DAVIS346, "8": drivers.Name.LUCID_TRITON}
    listed = [
        drivers.ListedDevice(name, drivers.Connection.ETHERNET, "", serial, None) for serial, name in models.items()
    ]
    monkeypatch.setattr(drivers, "list_devices", lambda: listed)
    assert cameras.list_cameras() == ([Found("7", "DAVIS"), Found("8", "Lucid Triton")], [])
    monkeypatch.setattr(drivers, "list_devices", mock.Mock(side_effect=RuntimeError("Other error")))
    assert cameras.list_cameras() == ([Found("7", "DAVIS")], ["neuromorphic_drivers: Other error"])
