<?xml version="1.0" encoding="UTF-8"?>
<!-- On a busy machine, a key that a program types is released late, and would repeat. -->
<channel name="keyboards" version="1.0">
  <property name="Default" type="empty">
    <property name="KeyRepeat" type="bool" value="false"/>
  </property>
</channel>
