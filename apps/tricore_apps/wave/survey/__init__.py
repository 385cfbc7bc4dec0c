"""The plan of a survey: its sources and receivers, its wavelet and its time axis."""
