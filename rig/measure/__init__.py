# SPDX-License-Identifier: GPL-2.0-only
"""Measurements of stock beside patched, and their tables."""
