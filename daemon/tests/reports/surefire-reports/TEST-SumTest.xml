<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="SumTest" time="0" tests="2" errors="0" skipped="1" failures="0">
  <testcase name="adds" classname="SumTest" time="0"/>
  <testcase name="later" classname="SumTest" time="0">
    <skipped/>
  </testcase>
</testsuite>