<?xml version="1.0" encoding="UTF-8"?>
<!-- With its default type propagation, Fast DDS 3 now and then fails to connect a node that starts
     while others leave. ROS matches topics by the types' names, so it needs none. -->
<profiles xmlns="http://www.eprosima.com">
  <participant profile_name="vdp_control" is_default_profile="true">
    <rtps>
      <propertiesPolicy>
        <properties>
          <property>
            <name>fastdds.type_propagation</name>
            <value>registration_only</value>
          </property>
        </properties>
      </propertiesPolicy>
    </rtps>
  </participant>
</profiles>
