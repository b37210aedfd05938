<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="ClockTest" time="0.158" tests="2" errors="0" skipped="0" failures="1">
  <testcase name="ticks" classname="ClockTest" time="0">
    <flakyFailure type="java.lang.AssertionError">
      <stackTrace>java.lang.AssertionError
	at ClockTest.ticks(ClockTest.java:1)
</stackTrace>
    </flakyFailure>
  </testcase>
</testsuite>