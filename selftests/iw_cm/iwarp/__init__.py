# SPDX-License-Identifier: GPL-2.0
"""iw_cm between a scripted consumer and either a scripted provider or siw; its port mapper client."""
