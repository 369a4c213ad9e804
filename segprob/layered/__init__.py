"""The layered Pitman-Yor model of Ghosh and Sudderth."""
