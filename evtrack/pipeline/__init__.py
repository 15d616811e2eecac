"""From a source and a box to rows. The command line, the library and the window all come through here."""
