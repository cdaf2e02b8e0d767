"""The five families of variants. Each gives streams of candidates, the most telling first in each."""
