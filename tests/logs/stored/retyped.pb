
.
xPlaceholder*
shape:*
dtype0

restFloorModxx*
T0

yIdentityrest*
T0"ª