# SPDX-License-Identifier: GPL-2.0-only
"""Gets sources, builds them, boots guests and compares stock with patched."""
