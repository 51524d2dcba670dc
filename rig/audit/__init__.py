# SPDX-License-Identifier: GPL-2.0-only
"""`make audit`: each kernel's constraints against Intel's event lists."""
