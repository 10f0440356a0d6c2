"""Dialects turn spans into steps. Attribute names appear here and nowhere else."""

from __future__ import annotations

from spinwatch.dialects.genai import GenAI
from spinwatch.dialects.openinference import OpenInference
from spinwatch.dialects.openllmetry import OpenLLMetry
from spinwatch.dialects.vercel import Vercel

# The first dialect with a marker on the span reads it. The others extend GenAI, so it comes last.
DIALECTS: tuple[GenAI, ...] = (OpenInference(), OpenLLMetry(), Vercel(), GenAI())
