from sparsekt.cli import main

main()
