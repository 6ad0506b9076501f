from mcalloc.cli import main

raise SystemExit(main())
