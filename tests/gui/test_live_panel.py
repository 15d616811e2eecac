import numpy as np

from evtrack.gui.live_panel import LivePanel
from support.bonsai import parse_like_bonsai
from support.data import ring_box, ring_recording
from support.streams import serving, udp_receiver

CIRCLE = [complex(80 + 60j + 9 * np.exp(2j * np.pi * step / 100)) for step in range(100)]


def test_osc_is_switched_on_in_the_window_and_shows_its_delay(operator, tmp_path):
    with serving(ring_recording(tmp_path, CIRCLE), loop=True) as address, udp_receiver() as (receiver, receive):
        operator.window.documents.open(address)
        operator.wait(lambda: operator.session and operator.session.models.device_name)
        panel = operator.window.findChild(LivePanel)
        panel.show_session(operator.session)
        osc = panel.outlets["OSC"]

        def switch_with(destination):
            osc.destination.setText(destination)
            osc.switch.click()

        switch_with("nowhere")
        assert "host and a port" in operator.dismiss_error() and not osc.switch.isChecked()
        switch_with(receiver)
        panel.lead.setValue(100)
        operator.session.place_box(ring_box(CIRCLE[operator.session.view.t_start_us // 10_000 % 100]))
        operator.wait(
            lambda: panel.show_session(operator.session) or operator.session.outlets.open["OSC"].sent_rows > 30
        )
        assert " sent, " in osc.state.text() and "Delay " in osc.state.text()
        name, _, _, (x, y), _, box, _ = [parse_like_bonsai(receive(), "shs[ff][ff][ffff][fid]")[1] for _ in range(30)][
            -1
        ]
        assert name == "target 1" and abs(complex(x - box[0] - box[2] / 2, y - box[1] - box[3] / 2)) > 2
        osc.switch.click()
        assert (osc.state.text(), operator.session.outlets.open) == ("Off.", {})
