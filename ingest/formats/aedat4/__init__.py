"""iniVation's AEDAT4, read and written packet by packet.

dv-processing hangs on a damaged packet, refuses a cut file and aborts the process on a failed write.
"""
