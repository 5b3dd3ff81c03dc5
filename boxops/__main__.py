from boxops.cli import main

raise SystemExit(main())
