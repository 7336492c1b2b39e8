<?xml version="1.0" encoding="utf-8"?>
<testsuites tests="2" failures="0" errors="0">
  <testsuite name="recaudit check" tests="2" failures="0" errors="0">
    <testcase classname="hosted/simple" name="gini at most 0.999">
      <system-out>pass hosted/simple: gini at most 0.999; measured 0.783462 (0.764877 to 0.802047)</system-out>
    </testcase>
    <testcase classname="hosted/simple+exposure" name="gini at most 0.999">
      <system-out>pass hosted/simple+exposure: gini at most 0.999; measured 0.522938 (0.495922 to 0.549955)</system-out>
    </testcase>
  </testsuite>
</testsuites>
