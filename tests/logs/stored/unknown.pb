
.
xPlaceholder*
shape:*
dtype0

restAcmeWarpxx*
T0

yIdentityrest*
T0"ª