"""The parts of the measuring tools."""
