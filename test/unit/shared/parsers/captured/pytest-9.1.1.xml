<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="3" failures="2" skipped="2" tests="8" time="0.271" timestamp="2026-12-25T19:07:21.916696+00:00" hostname="node"><testcase classname="test_sample" name="test_passes" time="0.000" /><testcase classname="test_sample" name="test_fails" time="0.001"><failure message="AssertionError: größe #x1B[31mred&#10;assert 1 == 2">test_sample.py:9: in test_fails
    def test_fails(): assert 1 == 2, "größe \x1b[31mred"
                      ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
E   AssertionError: größe #x1B[31mred
E   assert 1 == 2</failure></testcase><testcase classname="test_sample" name="test_skips" time="0.000"><skipped type="pytest.skip" message="no GPU">test_sample.py:10: no GPU</skipped></testcase><testcase classname="test_sample" name="test_xfails" time="0.000"><skipped type="pytest.xfail" message="known" /></testcase><testcase classname="test_sample" name="test_setup" time="0.000"><error message="failed on setup with &quot;RuntimeError: no setup&quot;">test_sample.py:3: in bad_setup
    def bad_setup(): raise RuntimeError("no setup")
                     ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
E   RuntimeError: no setup</error></testcase><testcase classname="test_sample" name="test_teardown" time="0.000"><error message="failed on teardown with &quot;RuntimeError: no teardown&quot;">test_sample.py:7: in bad_teardown
    raise RuntimeError("no teardown")
E   RuntimeError: no teardown</error></testcase><testcase classname="test_sample" name="test_both" time="0.000"><failure message="AssertionError: first&#10;assert False">test_sample.py:15: in test_both
    def test_both(bad_teardown): assert False, "first"
                                 ^^^^^^^^^^^^^^^^^^^^^
E   AssertionError: first
E   assert False</failure></testcase><testcase classname="test_sample" name="test_both" time="0.000"><error message="failed on teardown with &quot;RuntimeError: no teardown&quot;">test_sample.py:7: in bad_teardown
    raise RuntimeError("no teardown")
E   RuntimeError: no teardown</error></testcase><testcase time="0.000" /></testsuite></testsuites>