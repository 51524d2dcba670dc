# SPDX-License-Identifier: GPL-2.0-only
"""The patches, and their git trees."""
