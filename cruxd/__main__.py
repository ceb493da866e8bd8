from cruxd.cli import main

main()
