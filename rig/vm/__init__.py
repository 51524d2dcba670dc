# SPDX-License-Identifier: GPL-2.0-only
"""Booting guests."""
