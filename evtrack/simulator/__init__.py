"""An event camera looking at made-up scenes, whose true boxes are known."""
