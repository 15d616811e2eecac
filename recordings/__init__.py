"""The demo recording, which is simulated: `evtrack simulate --demo --out demo-simulated.aedat4` makes it."""

from pathlib import Path

DEMO = Path(__file__).with_name("demo-simulated.aedat4")
DEMO_TRUTH = DEMO.with_suffix(".csv")
DEMO_WINDOW = "20ms"
