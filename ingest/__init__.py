"""Sources of events. Everything that leaves this package is in time order and inside the sensor."""
