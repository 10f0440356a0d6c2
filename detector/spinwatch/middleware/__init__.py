"""Carry a guard's rulings into a framework. Each module needs its own framework, and none holds any policy."""
