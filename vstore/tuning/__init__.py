"""Measuring recall, and building indexes calibrated to it."""
