"""The bundled models."""

from pathlib import Path


def bundled_weights(model: str) -> Path:
    return Path(__file__).with_name(f"{model}.safetensors")
