"""The service. Private, apart from `app.main:app`; users import from `devicegate`."""
