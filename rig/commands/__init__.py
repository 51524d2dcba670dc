# SPDX-License-Identifier: GPL-2.0-only
"""The make targets. Their variables come from the environment."""
