from mcalloc.core.words import named


def test_a_long_list_of_names_ends_in_a_count():
    assert (named([]), named("AB")) == ("", "A, B")
    assert named(range(12)).endswith("10, 11")
    assert named(range(2012)).endswith("10, 11 and 2,000 more")
