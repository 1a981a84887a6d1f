<?xml version="1.0"?>
<package format="3">
  <name>vdp_control</name>
  <version>0.1.0</version>
  <description>Replace a nonlinear MPC by a small network, and show how far it can be trusted.</description>
  <maintainer email="maintainers@vdp-control.example">The vdp_control maintainers</maintainer>
  <license>Apache-2.0</license>
  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
