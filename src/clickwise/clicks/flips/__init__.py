"""The adjacent-flip experiment of Craswell, Zoeter, Taylor and Ramsey (2008)."""
