# SPDX-License-Identifier: GPL-2.0-only
"""Building things, each into a folder of the cache."""
