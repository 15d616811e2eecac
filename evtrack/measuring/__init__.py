"""From rows to measurements: centres and velocities, real units, zones, spectra and summaries."""
