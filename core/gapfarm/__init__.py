"""Benchmark gap-filling models for weather stations on the boards that will run them."""
