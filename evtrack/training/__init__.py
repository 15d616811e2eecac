"""The event simulator, the losses and the trainer."""
