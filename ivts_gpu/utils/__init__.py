"""Files, devices, process groups, memory limits, validation, text and import hooks."""
