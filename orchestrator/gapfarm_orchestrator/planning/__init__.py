"""From a sweep file to job rows."""
