"""Station records: reading them, checking them and putting them on a regular grid."""
