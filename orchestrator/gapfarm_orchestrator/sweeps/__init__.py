"""From a sweep file to a running sweep: presets, stations, submission and progress."""
