# Every key of the group at its default.
{}
