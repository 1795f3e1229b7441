from .install import main

main()
