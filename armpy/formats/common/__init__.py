"""What the ONNX and TFLite importers share."""
