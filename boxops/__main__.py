from boxops_numpy.cli import main

raise SystemExit(main())
