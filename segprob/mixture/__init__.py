"""The Student-t mixture of Vacher, Mamassian and Coen-Cagli."""
